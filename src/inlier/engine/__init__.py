"""The model contract, the search, the refinement and the test against chance."""
