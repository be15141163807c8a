"""One model's loss curves under different schedules.

From logs to a law:  logged_runs -> runs -> turns -> law_fitting -> law
The mathematics:     profile -> formula, scatter -> posterior, with the numbers of calibration
From a law onward:   limits, best_decay -> answers, final_losses, optimum; law_file stores it
From logs to answer: one_call
"""
