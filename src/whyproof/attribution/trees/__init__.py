"""Attribution for sums of trees, in compiled float64 kernels. Start reading at `solver`."""
