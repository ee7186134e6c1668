#pragma once

/* The C side of main.go. */

/* Sleeps at a depth of 0, and otherwise calls Go. */
void c_descend(int depth);
void c_choose(int is_right, long rounds);
void c_fault(void);

void goCallback(int depth);
