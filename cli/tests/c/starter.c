/* Starts a shell in each way that the C library has, with nothing in its environment but KEPT. The
 * shell's line is the argument, and its $0 names the way. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL "/bin/sh"
#define WORDS(way) (char *[]){"sh", "-c", line, way, NULL}
/* Some of these are passed on the stack. */
#define LIST(way) "sh", "-e", "-e", "-e", "-c", line, way, (char *)NULL
#define IN_CHILD(call)                                                                             \
    if (!vfork()) {                                                                                \
        call;                                                                                      \
        _exit(1);                                                                                  \
    }                                                                                              \
    wait(NULL)

static char *kept[] = {"KEPT=yes", NULL};

static void clear(void) {
    clearenv();
    putenv(kept[0]);
}

int main(int count, char **words) {
    char *line = words[count - 1], *many[1000] = {kept[0]};
    pid_t child;
    for (int i = 1; i < 999; i++) many[i] = "OTHER=1";
    IN_CHILD(execve(SHELL, WORDS("execve"), kept));
    IN_CHILD(execve(SHELL, WORDS("many"), many));
    IN_CHILD(execvpe("sh", WORDS("execvpe"), kept));
    IN_CHILD(fexecve(open(SHELL, O_RDONLY), WORDS("fexecve"), kept));
    IN_CHILD(execle(SHELL, LIST("execle"), kept));
    if (posix_spawn(&child, SHELL, NULL, NULL, WORDS("posix_spawn"), kept)) return 1;
    wait(NULL);
    if (posix_spawnp(&child, "sh", NULL, NULL, WORDS("posix_spawnp"), kept)) return 1;
    wait(NULL);

    clear();
    IN_CHILD(execv(SHELL, WORDS("execv")));
    IN_CHILD(execvp("sh", WORDS("execvp")));
    IN_CHILD(execl(SHELL, LIST("execl")));
    IN_CHILD(execlp("sh", LIST("execlp")));
    if (execl("/absent", LIST("absent")) != -1) return 1;
    perror("execl");
    if (system(line)) return 1;
    clear();
    return pclose(popen(line, "w"));
}
