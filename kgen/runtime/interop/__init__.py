"""Takes other libraries' arrays as NumPy's or CuPy's, and refuses those that no kernel can use."""
