"""Class folders, and the folders that hold a data set's splits."""
