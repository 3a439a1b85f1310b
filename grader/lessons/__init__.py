"""Each lesson's exercises, as data. `lNN_topic.py` defines `EXERCISES`, in lesson order."""
