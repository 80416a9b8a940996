"""The workflows of sparse PLS, with the other steps of the all-possible SPLS paper."""
