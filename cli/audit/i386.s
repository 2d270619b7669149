# The audit library of a 32-bit process, whose dynamic linker would complain of the real one. It does nothing.

        .globl la_version
        .type la_version, @function
la_version:
        mov $1, %eax
        ret
