"""Patient-based quality control: is each analyzer still measuring as it did?"""
