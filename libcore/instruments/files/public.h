#pragma once

/* What other instruments may use: how to decode a file call, and what a descriptor stands for. */

#include "libcore/instruments/files/model/call_decode.h"
#include "libcore/instruments/files/model/descriptors.h"
#include "libcore/instruments/files/peer_resolver.h"
