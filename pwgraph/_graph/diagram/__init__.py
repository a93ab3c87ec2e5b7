"""A graph as a picture, for notebooks: what it says (`boxes`), where that goes (`layout`) and how it looks (`svg`)."""
