"""The benchmark cases. To add one, list it in CASES; workloads.py defines the timed functions."""

from benchmarks import functions, nist, theory_problems, tracing, workloads
from benchmarks.binary64 import run_krylov, run_svd
from benchmarks.compare import BITS_LOST, MEMORY, BenchmarkCase
from benchmarks.large_models import Groundwater, LargeModel, LongSeries, Tomography
from benchmarks.measure import Workload, create_workload
from benchmarks.problems import Coefficient, Convolution, CurveFit, Dense, Small
from benchmarks.time_stepping import ExplicitHeat, LotkaVolterra

SVD = "binary64, one SVD a step"
SPARSE = "binary64, sparse LU and Krylov"
BALLS = "ball matrices"


def create_solve_workload(problem: Dense | Coefficient | CurveFit | LargeModel | Small) -> Workload:
    return create_workload(workloads.prepare_solve, problem)


def create_svd_case(name: str, title: str, problem: Dense, max_ratio: float | None = None) -> BenchmarkCase:
    return BenchmarkCase(
        name,
        title,
        create_solve_workload(problem),
        SVD,
        create_workload(workloads.prepare_binary64, run_svd, problem),
        max_ratio=max_ratio,
    )


def create_ball_case(n: int, max_ratio: float) -> BenchmarkCase:
    return BenchmarkCase(
        f"balls-{n}",
        f"dense, n = {n}",
        create_solve_workload(Dense(n)),
        BALLS,
        create_workload(workloads.prepare_ball_matrices, Dense(n)),
        max_ratio=max_ratio,
    )


def create_sparse_case(name: str, title: str, problem: Coefficient, max_ratio: float | None = None) -> BenchmarkCase:
    return BenchmarkCase(
        name,
        title,
        create_solve_workload(problem),
        SPARSE,
        create_workload(workloads.prepare_binary64, run_krylov, problem),
        max_ratio=max_ratio,
    )


def create_krylov_case(
    name: str, title: str, problem: Dense | LargeModel, max_ratio: float | None = None
) -> BenchmarkCase:
    baseline = create_workload(workloads.prepare_binary64, run_krylov, problem)
    return BenchmarkCase(name, title, create_solve_workload(problem), "binary64, Krylov", baseline, max_ratio=max_ratio)


def create_verify_case(name: str, title: str, problem: Dense | Coefficient, must_prove: bool) -> BenchmarkCase:
    return BenchmarkCase(
        name,
        f"`verify`, {title}",
        create_workload(workloads.prepare_verify, problem, must_prove),
        "`solve`",
        create_solve_workload(problem),
        max_ratio=2,
    )


def create_theory_case(name: str) -> BenchmarkCase:
    workload, baseline = (create_workload(workloads.prepare_theory_problem, name, key) for key in ("verify", "solve"))
    label = name.replace("_", "-")
    return BenchmarkCase(
        f"theory-{label}", f"`verify`, {label}", workload, "`solve`", baseline, max_ratio=3, allowance=1
    )


def create_function_case(name: str) -> BenchmarkCase:
    workload, baseline = (create_workload(f, name) for f in (functions.prepare_solve, functions.prepare_spectral))
    return BenchmarkCase(
        f"functions-{name}", f"continuous, {name}", workload, "binary64, spectral", baseline, max_ratio=100
    )


def create_audit_case(name: str, title: str, problem: Dense | Coefficient | Small) -> BenchmarkCase:
    workload = create_workload(workloads.prepare_audit, problem)
    baseline = create_workload(workloads.prepare_solve, problem, "flint")  # the arithmetic of the audit
    return BenchmarkCase(
        name, f"`audit`, {title}", workload, "`solve` on FLINT", baseline, max_ratio=1, same_index=False
    )


def create_load_case(suffix: str, n: int, max_ratio: float | None = None) -> BenchmarkCase:
    workload, baseline = (
        create_workload(reader, Dense(n), f".{suffix}")
        for reader in (workloads.prepare_load, workloads.prepare_numpy_load)
    )
    return BenchmarkCase(
        f"load-{suffix}",
        f"`load`, {n} by {n} matrix in .{suffix}",
        workload,
        "tomllib and NumPy",
        baseline,
        max_ratio=max_ratio,
    )


LARGE, MEDIUM = Dense(1000), Dense(200)
MESH_1D, FINE_MESH_1D = Coefficient(10_001, 1), Coefficient(100_001, 1)

CASES = [
    create_svd_case("dense-1000", "dense, n = 1000", LARGE, max_ratio=0.5),
    create_ball_case(100, max_ratio=1 / 100),
    create_ball_case(200, max_ratio=1 / 300),
    BenchmarkCase(
        "dense-2000",
        "dense, n = 2000",
        create_solve_workload(Dense(2000)),
        "n = 1000",
        create_solve_workload(LARGE),
        max_ratio=5,
        same_index=False,
    ),
    BenchmarkCase(
        "dense-2000-memory",
        "dense, n = 2000: peak memory",
        create_solve_workload(Dense(2000)),
        "n = 1000",
        create_solve_workload(LARGE),
        MEMORY,
        max_value=3,
        same_index=False,
    ),
    BenchmarkCase(
        "coefficient-1d",
        "1D coefficient, n = 100,000",
        create_solve_workload(FINE_MESH_1D),
        "n = 10,000",
        create_solve_workload(MESH_1D),
        max_ratio=11,
        same_index=False,
    ),
    BenchmarkCase(
        "coefficient-1d-memory",
        "1D coefficient, n = 100,000: peak memory",
        create_solve_workload(FINE_MESH_1D),
        "n = 10,000",
        create_solve_workload(MESH_1D),
        MEMORY,
        max_ratio=11,
        max_value=0.5,
        same_index=False,
    ),
    BenchmarkCase(
        "bessel",
        "curve fit with `k0`",
        create_solve_workload(CurveFit("bessel")),
        "with `exp`",
        create_solve_workload(CurveFit("exp")),
        same_index=False,
    ),
    BenchmarkCase(
        "branches",
        "moving breakpoint, with an `if` for each of 100 data",
        create_solve_workload(CurveFit("branch")),
        "with `np.maximum`",
        create_solve_workload(CurveFit("maximum")),
    ),
    create_sparse_case("coefficient-2d", "2D coefficient, 64 by 64 cells", Coefficient(64, 2), max_ratio=8),
    create_sparse_case("coefficient-1d-krylov", "1D coefficient, n = 10,000", MESH_1D, max_ratio=8),
    create_krylov_case("krylov", "dense, n = 1000", LARGE, max_ratio=8),
    BenchmarkCase(
        "nist",
        "all NIST rows",
        create_workload(workloads.prepare_solve_nist),
        "mpmath",
        create_workload(workloads.prepare_mpmath_nist),
        max_ratio=0.5,
    ),
    BenchmarkCase(
        "steps",
        "10 times the steps",
        create_solve_workload(Small("0.99488")),
        "the shorter run",
        create_solve_workload(Small("0.95")),
        max_ratio=20,
        same_index=False,
    ),
    create_verify_case("verify-dense", "dense, n = 200", MEDIUM, must_prove=False),
    create_verify_case("verify-coefficient", "1D coefficient, n = 1000", Coefficient(1001, 1), must_prove=True),
    *map(create_theory_case, theory_problems.MODELS),
    BenchmarkCase(
        "verify-nist",
        "`verify` with advice, all NIST datasets",
        create_workload(workloads.prepare_verify_nist, "verify"),
        "`solve`",
        create_workload(workloads.prepare_verify_nist, "solve"),
        max_ratio=3,
        allowance=len(nist.FORMULAS),
    ),
    BenchmarkCase(
        "start-up",
        "`certlm solve`, scalar, whole process",
        create_workload(workloads.prepare_scalar_command),
        '`python -c "import numpy, flint"`',
        create_workload(workloads.prepare_imports),
        max_ratio=3,
    ),
    BenchmarkCase(
        "sweep",
        "`certlm sweep`, 29 noise levels, two workers, whole process",
        create_workload(workloads.prepare_sweep_command, 2),
        "one worker",
        create_workload(workloads.prepare_sweep_command, 1),
        max_ratio=1 / 1.7,
    ),
    create_audit_case("audit", "dense, n = 200", MEDIUM),
    create_audit_case("audit-small", "two unknowns", Small("0.95")),
    create_audit_case("audit-coefficient", "1D coefficient, n = 10,000", MESH_1D),
    BenchmarkCase(
        "bits-lost",
        "dense, n = 100: bits lost a step",
        create_solve_workload(Dense(100)),
        BALLS,
        create_workload(workloads.prepare_ball_matrices, Dense(100)),
        BITS_LOST,
    ),
    BenchmarkCase(
        "regpy",
        "dense, n = 1000",
        create_solve_workload(LARGE),
        "regpy (another rule for alpha)",
        create_workload(workloads.prepare_regpy, LARGE),
        same_index=False,
    ),
    create_sparse_case("helmholtz", "indefinite Helmholtz, 64 by 64 cells", Coefficient(64, 2, shift=36)),
    create_krylov_case("groundwater", "groundwater, 32 by 32 cells", Groundwater(32)),
    create_krylov_case("tomography", "tomography, 64 by 64 pixels", Tomography(64)),
    create_krylov_case("lotka-volterra", "Lotka-Volterra, four unknowns, 200 RK4 steps", LotkaVolterra(200)),
    create_krylov_case("explicit-heat", "explicit heat, 29 unknowns, 200 time steps", ExplicitHeat(200, 30)),
    create_krylov_case("long-series", "three unknowns, 100,000 data", LongSeries(100_000)),
    BenchmarkCase(
        "flint",
        "1D coefficient, n = 10,000",
        create_solve_workload(MESH_1D),
        "`--arithmetic flint`",
        create_workload(workloads.prepare_solve, MESH_1D, "flint"),
    ),
    create_svd_case("gaussian", "Gaussian kernel, n = 300", Dense(300, "gaussian")),
    create_svd_case("volterra", "Volterra kernel, n = 300", Dense(300, "volterra")),
    create_svd_case("rectangular", "dense, 600 by 300", Dense(300, data_per_unknown=2)),
    create_svd_case("weighted", "dense, graded mesh, n = 300", Dense(300, weighted=True)),
    create_svd_case("small-noise", "dense, n = 100, noise 1e-8", Dense(100, noise=1e-8)),
    create_svd_case("convolution", "convolution, n = 300", Convolution(300)),
    BenchmarkCase(
        "tracing",
        "`Problem` from a loop of 100,000 scalar operations",
        create_workload(tracing.prepare_tracing, 100_000),
        "10,000 operations",
        create_workload(tracing.prepare_tracing, 10_000),
        max_ratio=14,
    ),
    create_load_case("npy", 1000),
    create_load_case("csv", 300, max_ratio=5),
    BenchmarkCase(
        "certificate",
        "`write_certificate`, dense, n = 200",
        create_workload(workloads.prepare_write_certificate, MEDIUM),
        "`solve`",
        create_solve_workload(MEDIUM),
    ),
    BenchmarkCase(
        "solve-command",
        "`certlm solve`, dense, n = 200, whole process",
        create_workload(workloads.prepare_solve_command, MEDIUM),
        "`solve` in Python",
        create_solve_workload(MEDIUM),
        same_index=False,
    ),
    BenchmarkCase(
        "audit-command",
        "`certlm audit`, dense, n = 200, whole process",
        create_workload(workloads.prepare_audit_command, MEDIUM),
        "`audit` in Python",
        create_workload(workloads.prepare_audit, MEDIUM),
    ),
    *map(create_function_case, functions.NAMES),
]
