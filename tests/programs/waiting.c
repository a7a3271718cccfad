// Rank 0 waits for a message that comes late, and prints whether it yielded or slept meanwhile.
#define _GNU_SOURCE
#include "cases/check.h"
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static volatile char gate = SYSCALL_DISPATCH_FILTER_ALLOW;
static volatile int yielded, slept;

// While the gate is shut, the kernel signals instead of making a call. Yields are skipped; the
// first other call is made again, with the gate left open.
static void caught(int signal, siginfo_t *info, void *context) {
    (void)signal;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (info->si_syscall == SYS_sched_yield) {
        yielded = 1;
        registers[REG_RAX] = 0;
        return;
    }
    gate = SYSCALL_DISPATCH_FILTER_ALLOW;
    slept = info->si_syscall == SYS_futex;
    registers[REG_RIP] -= 2;
}

int main(void) {
    start(2);
    for (int late = 0; late < 2; late++) {
        if (rank == 1) {
            usleep(late * 300 * 1000);
            MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
            continue;
        }
        if (late) {
            // The handler's own return is a call from the C library's trampoline, which is let by.
            struct sigaction action = {.sa_sigaction = caught, .sa_flags = SA_SIGINFO};
            sigaction(SIGSYS, &action, NULL);
            sigaction(SIGSYS, NULL, &action);
            CHECK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, action.sa_restorer, 16, &gate) == 0);
            gate = SYSCALL_DISPATCH_FILTER_BLOCK;
        }
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
        gate = SYSCALL_DISPATCH_FILTER_ALLOW;
    }
    if (rank == 0) printf("yielded %d slept %d\n", yielded, slept);
    return MPI_Finalize();
}
