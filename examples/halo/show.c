#include <stdio.h>

void show(double total) { printf("total: %g\n", total); }
