"""Arrays that record a graph, and the routing of library calls to their traced implementations."""
