"""Places the members of a gang in one plan, and times a gang that has to wait.

Members wait in the ordinary queue, and whichever comes up first brings the others along.
"""
