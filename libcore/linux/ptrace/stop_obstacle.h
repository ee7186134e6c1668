#pragma once

/* Why a thread is not stopped with ptrace. */

enum stop_obstacle {
    OBSTACLE_NONE,
    OBSTACLE_TIMEOUT,  /* it is in a wait, or may be, whose timeout would begin again */
    OBSTACLE_TRANSFER, /* it is in the middle of one */
    OBSTACLE_KERNEL,   /* it is in some other call that we could not restart exactly, or may be */
    OBSTACLE_SIGNALS,  /* an ignored signal could then wake one of those */
    OBSTACLE_CPU,      /* on this one, a call that it has only just entered could not be repaired */
    OBSTACLE_KINDS,
};
