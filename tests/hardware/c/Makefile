# The programs of tests/c.rs. They are compiled before the machine boots, where that is quick.

root := ../../..
out := $(or $(CARGO_TARGET_DIR),$(root)/target)/release/c
headers := $(shell find $(root)/capi/include -type f) nops.h
library := $(out)/librawpmc.so.0
flags = -Wall -Wextra -Werror -pthread -I$(root)/capi/include -I$(root)/capi/include/rawpmc/compat \
	$< -o $@ $(library) '-Wl,-rpath,$$ORIGIN'

builds := $(foreach compiler,gcc $(if $(shell command -v clang),clang),$(compiler)-O0 $(compiler)-O2)
has_mpi := $(shell mpicxx -include mpi.h -E -x c++ /dev/null >/dev/null 2>&1 && echo yes)
programs := $(builds:%=nops-c-%) $(builds:%=nops-cpp-%) recorder metrics_sort perfevent_exact perfevent_threads wandering \
	$(builds:%=benchmarks-%) google attach team team-disabled openmp phases obstacles memory $(if $(has_mpi),ranks)

all: $(programs:%=$(out)/%)

$(library):
	mkdir -p $(out)
	ln -sf ../librawpmc_c.so $@

$(out)/nops-c-%: nops.c $(headers) | $(library)
	$(subst -O, -O,$*) $(flags)

$(out)/nops-cpp-%: nops.cpp $(headers) | $(library)
	$(subst -O, -O,$(subst clang,clang++,$(subst gcc,g++,$*))) $(flags)

$(out)/benchmarks-%: benchmarks.cpp $(headers) | $(library)
	$(subst -O, -O,$(subst clang,clang++,$(subst gcc,g++,$*))) $(flags)

$(out)/google: google.cpp $(headers) | $(library)
	g++ -O2 -DNDEBUG $(flags) -lbenchmark

# Loading a library is the loader's work, which stays in the total of `run`. So this loads it too, and never calls it.
$(out)/team-disabled: team.c $(headers) | $(library)
	gcc -O2 -DRAWPMC_DISABLE -Wl,--no-as-needed $(flags)

$(out)/openmp: $(root)/examples/c/openmp.c $(headers) | $(library)
	gcc -O2 -fopenmp $(flags)

$(out)/phases: phases.cpp $(headers) | $(library)
	g++ -O2 -fopenmp $(flags)

$(out)/ranks: phases.cpp $(headers) | $(library)
	mpicxx -O2 -fopenmp -DWITH_MPI -DOMPI_SKIP_MPICXX $(flags)

$(out)/%: %.c $(headers) | $(library)
	gcc -O2 $(flags)

$(out)/%: %.cpp $(headers) | $(library)
	g++ -O2 $(flags)

$(out)/%: $(root)/examples/c/%.cpp $(headers) | $(library)
	g++ -O2 $(flags)
