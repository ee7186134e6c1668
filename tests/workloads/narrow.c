/*
 * narrow: a 32-bit program, without a C library. It reads 4 bytes from its standard input at 8 GiB
 * and 5, and then closes that. By the 64-bit table those calls would be nfsservctl and lstat.
 */
enum { EXIT_32 = 1, CLOSE_32 = 6, PREAD64_32 = 180 };

static void call(long number, long first, void *second, long third, long fourth, long fifth)
{
    __asm__ volatile("int $0x80"
                     : "+a"(number)
                     : "b"(first), "c"(second), "d"(third), "S"(fourth), "D"(fifth)
                     : "memory");
}

void start(void);

void start(void)
{
    static char bytes[4];
    call(PREAD64_32, 0, bytes, sizeof bytes, 5, 2);
    call(CLOSE_32, 0, 0, 0, 0, 0);
    call(EXIT_32, 0, 0, 0, 0, 0);
}
