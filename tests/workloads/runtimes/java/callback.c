/*
 * The JNI library of Blocked.java, and of Unknown.java. It finds its functions of JNI by their
 * numbers, so that it needs no header of a JDK.
 */

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GET_STATIC_METHOD_ID = 113, CALL_STATIC_VOID_METHOD = 141 };

typedef void *(*const *jni_functions)(void *env, void *class, const void *first,
                                      const void *second);

void Java_Blocked_enterLibrary(jni_functions *env, void *class);
void Java_Blocked_waitInLibrary(void);
void Java_Unknown_setVersion(void *env, void *class, int version);

void Java_Blocked_enterLibrary(jni_functions *env, void *class)
{
    const void *method = (*env)[GET_STATIC_METHOD_ID](env, class, "calledBack", "()V");
    (*env)[CALL_STATIC_VOID_METHOD](env, class, method, NULL);
    _exit(1);
}

void Java_Blocked_waitInLibrary(void)
{
    for (;;)
        pause();
}

void Java_Unknown_setVersion(void *env, void *class, int version)
{
    const struct {
        const char *type, *field, *field_type;
        uint64_t is_static, offset;
        int *address;
    } *entry = *(void **)dlsym(dlopen("libjvm.so", RTLD_LAZY | RTLD_NOLOAD), "gHotSpotVMStructs");
    (void)env;
    (void)class;
    while (strcmp(entry->field, "_vm_major_version") != 0)
        entry++;
    const uintptr_t page_size = (uintptr_t)getpagesize();
    mprotect((char *)entry->address - (uintptr_t)entry->address % page_size, page_size,
             PROT_READ | PROT_WRITE | PROT_EXEC);
    *entry->address = version;
}
