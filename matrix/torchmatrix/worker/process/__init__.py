"""What all of a child's code needs: its connection, its errors, its imports, and staying out of Dynamo's way."""
