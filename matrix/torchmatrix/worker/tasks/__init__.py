"""What a child can be asked to do. `serving/child.py` lists them."""
