"""`load`: a project's parts as plain objects, for programs that run their own loop over them."""
