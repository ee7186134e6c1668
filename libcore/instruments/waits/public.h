#pragma once

/* What other instruments may use: what threads wait for, and why a process is stuck. */

#include "libcore/instruments/waits/lock_check.h"
#include "libcore/instruments/waits/model/wait_kinds.h"
#include "libcore/instruments/waits/report/why.h"
#include "libcore/instruments/waits/report/why_words.h"
#include "libcore/instruments/waits/thread_facts.h"
#include "libcore/instruments/waits/wait_analysis.h"
