"""Input that exceeds these sizes is rejected immediately. docs/reference/limits.md lists them."""

FILE_BYTES = 1 << 30  # a data file or certificate
PROBLEM_FILE_BYTES = 1 << 24
BASELINE_BYTES = 1 << 26
FORMULA_CHARACTERS = 100_000
NESTING = 100
OPERATIONS = 100_000  # nodes in a forward map's graph
CERTIFICATE_NODES = 1_000_000  # in all the graphs of a certificate
AUDIT_WORK = 1 << 30  # entries of those graphs times bits of precision, as certificate-format.md counts them
AUDIT_WORK_PER_BYTE = 1 << 12  # more of the same for each byte of the file
DIMENSION = 2_000_000  # unknowns or data
ENTRIES = 25_000_000  # in one array or matrix
TOTAL_ENTRIES = 100_000_000  # in all the arrays of a problem, intermediate ones included
EXACT_BITS = 1 << 31  # in a constant array that is needed exactly, such as an exponent or an index
DIGITS = 4_000  # in one typed number
EXPONENT = 1 << 16  # magnitudes lie within 2**-EXPONENT and 2**EXPONENT
INTEGER_POWER = 1 << 24
PRECISION = 1 << 16  # bits
STEPS = 1_000_000
HEAD = 1 << 14  # terms of a sequence that are stored explicitly
DENSE_SOLVE = 600  # rows of a matrix with no structure, in a solve or a Gram matrix
EXACT_ENTRIES = 2_500  # in a Jacobian that is evaluated in exact arithmetic
EXACT_STATE_BITS = 1 << 26  # in all the long rationals computed at one state
CROSS_CHECK_PRODUCTS = 30_000_000  # multiplications in one mpmath recomputation of a step
SWEEP_POINTS = 10_000
WORKERS = 256  # local processes of a sweep
