// Prints the name of each GPU. It carries `code.hsaco` where a HIP program has its code.

#include <hsa/hsa.h>
#include <stdio.h>

__asm__(".pushsection .hip_fatbin, \"a\"; .balign 4096; .incbin \"code.hsaco\"; .popsection");

static hsa_status_t print_name(hsa_agent_t agent, void *unused) {
    char name[64];
    hsa_status_t status = hsa_agent_get_info(agent, HSA_AGENT_INFO_NAME, name);
    if (status == HSA_STATUS_SUCCESS && name[0] == 'g') puts(name);
    return status;
}

int main(void) { return hsa_init() || hsa_iterate_agents(print_name, NULL); }
