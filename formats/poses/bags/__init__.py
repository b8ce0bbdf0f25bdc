"""ROS 1 and ROS 2 bags and MCAP files. `reader` makes a recording of one, with the help of the other modules."""
