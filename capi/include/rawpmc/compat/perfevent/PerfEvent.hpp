// One of the spellings under which programs include it.
#include "../PerfEvent.hpp"
