"""`data=table`: the user's own table of labels or captions, and a folder of images or a DICOM export."""
