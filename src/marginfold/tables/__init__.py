"""Tables: the kind of each column, its encoding and scaling, and the data set."""
