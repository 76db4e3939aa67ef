#pragma once

#include "device.h"

namespace stand_in {

[[noreturn]] void fail(const char* cause);

// Runs every thread of a launch. One launch runs at a time.
void run_grid(const Module& module, void** arguments, unsigned blocks, unsigned threads, unsigned shared_bytes);

}  // namespace stand_in
