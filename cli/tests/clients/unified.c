// A target region follows pointers that nothing has mapped.

#include <stdio.h>

#pragma omp requires unified_shared_memory

struct node {
    int value;
    struct node *next;
};

int main(void) {
    static struct node nodes[100];
    for (int i = 0; i < 100; i++) nodes[i] = (struct node){i, i < 99 ? &nodes[i + 1] : NULL};
    struct node *first = nodes;
    int sum = 0;
#pragma omp target map(tofrom : sum)
    for (struct node *node = first; node; node = node->next) sum += node->value;
    printf("the sum is %d\n", sum);
    return 0;
}
