#pragma once

/* The keys and mouse events that the terminal reports. */

#include <stdbool.h>

/* A key is a byte, or one of these. */
enum key {
    INPUT_TAB = '\t',
    INPUT_ENTER = '\n',
    INPUT_ESCAPE = 0x1b,
    INPUT_BACKSPACE = 0x7f,
    INPUT_UP = 0x100,
    INPUT_DOWN,
    INPUT_LEFT,
    INPUT_RIGHT,
    INPUT_PAGE_UP,
    INPUT_PAGE_DOWN,
    INPUT_HOME,
    INPUT_END,
    INPUT_CLICK,
    INPUT_WHEEL_UP,
    INPUT_WHEEL_DOWN,
};

#define CONTROL(letter) ((letter)&0x1f)

struct input {
    int key;
    int row, column; /* of a click */
};
