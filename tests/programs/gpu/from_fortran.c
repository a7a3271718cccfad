// The driver, for sections.f90.
#include "driver.h"

void *gpu_copy_of(const void *host, size_t len) { return on_device(host, len); }

void gpu_copy(void *to, const void *from, size_t len) { copy(to, from, len); }
