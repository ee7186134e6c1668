WARNINGS = -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wvla \
	-Wno-missing-field-initializers $(CLANG_WARNINGS) $(WERROR_CFLAGS)

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) \
	$(PROC2_CFLAGS) $(DW_CFLAGS) $(BPF_CFLAGS) $(TRACEEVENT_CFLAGS) $(ZSTD_CFLAGS) $(JSON_CFLAGS) \
	$(CAPSTONE_CFLAGS:-I%=-isystem %) $(CURSES_CFLAGS)
PLAIN_CFLAGS = -std=gnu11 -pthread $(WARNINGS) -Wmissing-prototypes
AM_CFLAGS = $(PLAIN_CFLAGS) $(SANITIZER_CFLAGS)
# Each tool loads only the libraries that it uses.
AM_LDFLAGS = -Wl,--as-needed
ARFLAGS = cr

CORE_LIBS = libcore/libcore.a $(PROC2_LIBS) $(DW_LIBS) $(BPF_LIBS) $(TRACEEVENT_LIBS) \
	$(ZSTD_LIBS) $(JSON_LIBS) $(CAPSTONE_LIBS) $(IBERTY_LIBS) -lm

noinst_LIBRARIES =
CLEANFILES =
EXTRA_DIST = LICENSE NEWS.md README.md bootstrap debian docs .ci .clang-format .clang-tidy

pkginclude_HEADERS = include/auscult/signpost.h

include libcore/Makemodule.am
include tui/Makemodule.am
include tools/Makemodule.am
include completion/Makemodule.am
include man/Makemodule.am
include tests/Makemodule.am

lint: config.h
	@HOST_FLAGS="-std=gnu11 -I$(abs_srcdir) -I$(abs_builddir) $(AM_CPPFLAGS)" \
	BPF_FLAGS="$(CLANG_BPF_FLAGS) -I$(abs_srcdir)" $(srcdir)/.ci/lint

.PHONY: lint
