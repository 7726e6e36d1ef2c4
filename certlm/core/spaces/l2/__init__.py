"""The sequence space l2: a finite head and a proved tail."""
