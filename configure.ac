AC_PREREQ([2.69])
AC_INIT([Auscult], [0.1.0], [], [auscult])
AC_CONFIG_SRCDIR([libcore/base/macros.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AS_CASE([$host], [x86_64-*-linux* | aarch64-*-linux*], [],
        [AC_MSG_ERROR([Auscult runs only on Linux, on x86-64 and aarch64])])
AM_CONDITIONAL([ON_X86], [test "$host_cpu" = x86_64])

AC_PROG_CC
dnl clang warns where it is asked to unroll a loop whose length it does not know.
AC_CHECK_DECL([__clang__], [AC_SUBST([CLANG_WARNINGS], [-Wno-pass-failed])])
dnl mallocdebug's library is on the path of every malloc, and its small functions lie in many files.
AC_MSG_CHECKING([whether $CC optimizes at link time])
plain_cflags=$CFLAGS
CFLAGS="$CFLAGS -flto"
AC_LINK_IFELSE([AC_LANG_PROGRAM()], [AC_SUBST([LTO_CFLAGS], [-flto]) AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
CFLAGS=$plain_cflags
AC_PROG_CPP
AC_PROG_SED
AM_PROG_AR
AC_PROG_RANLIB

PKG_PROG_PKG_CONFIG

AC_ARG_WITH([bpf], [AS_HELP_STRING([--without-bpf], [trace by tracefs or ptrace; needs no clang])])
AC_ARG_VAR([CLANG], [the compiler for the BPF programs])
AS_IF([test "$with_bpf" != no], [
    AC_CHECK_PROGS([CLANG], [clang])
    AS_IF([test -z "$CLANG"],
          [AC_MSG_ERROR([clang is needed for the BPF programs; or configure --without-bpf])])
    dnl With -target bpf, clang does not look where Debian keeps asm/types.h.
    AC_SUBST([MULTIARCH], [`$CC -print-multiarch 2>/dev/null`])
    PKG_CHECK_MODULES([BPF], [libbpf >= 1.0])
])
AC_SUBST([with_bpf])
AM_CONDITIONAL([WITH_BPF], [test "$with_bpf" != no])

PKG_CHECK_MODULES([CURSES], [ncursesw])
PKG_CHECK_MODULES([PROC2], [libproc2])
PKG_CHECK_MODULES([DW], [libdw libelf liblzma])
PKG_CHECK_MODULES([TRACEEVENT], [libtraceevent >= 1.1])
PKG_CHECK_MODULES([ZSTD], [libzstd >= 1.4 zlib])
PKG_CHECK_MODULES([CAPSTONE], [capstone >= 4])
PKG_CHECK_MODULES([JSON], [json-c >= 0.15])
AC_CHECK_HEADER([libiberty/demangle.h], [], [AC_MSG_ERROR([libiberty's headers are needed])],
                [#define HAVE_DECL_BASENAME 1])
AC_CHECK_LIB([iberty], [rust_demangle_callback], [AC_SUBST([IBERTY_LIBS], [-liberty])],
             [AC_MSG_ERROR([libiberty is needed])])
AC_SUBST([STATIC_LIBS], [`$PKG_CONFIG --static --libs ncursesw libproc2 libdw libelf liblzma libtraceevent \
    libzstd json-c capstone ${BPF_LIBS:+libbpf} 2>/dev/null`])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_NOTICE([without cmocka, make check will fail])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR_CFLAGS], [-Werror])])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
      [AC_SUBST([SANITIZER_CFLAGS],
                ["-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
