// usage: cgo MODE. It prints "ready PID", and runs for five minutes.
//
// nested: Go calls C, which calls Go, twice over, and the last call of C sleeps.
// long: a goroutine spins in one call of C.
// short: a goroutine makes the same short call of C again and again.
// alternate: goLeft and goRight take turns, at one depth, to reach c_left and c_right.
// naps: napLeft and napRight take turns to recurse deeply, and then sleep briefly in the same call of C.
// callback: C calls Go, which spins.
// handler: C faults, and Go's handler passes the signal on to one of C's that sleeps.
package main

// #include <unistd.h>
// #include "calls.h"
import "C"

import (
	"fmt"
	"os"
	"time"
)

const spinning = -1

var (
	sink            int
	napMicroseconds C.uint
)

//export goCallback
func goCallback(depth C.int) {
	for depth == spinning {
		sink++
	}
	C.c_descend(depth)
}

func nested()   { C.c_descend(2) }
func handler()  { C.c_fault() }
func callback() { C.c_descend(spinning) }

//go:noinline
func goLeft(rounds C.long) { C.c_choose(0, rounds) }

//go:noinline
func goRight(rounds C.long) { C.c_choose(1, rounds) }

func repeat(rounds C.long, alternates bool) {
	for {
		goLeft(rounds)
		if alternates {
			goRight(rounds)
		}
	}
}

func napLeft(depth int) {
	if depth == 0 {
		C.usleep(napMicroseconds)
	} else {
		napLeft(depth - 1)
	}
}

func napRight(depth int) {
	if depth == 0 {
		C.usleep(napMicroseconds)
	} else {
		napRight(depth - 1)
	}
}

// Some naps are shorter than it takes to read a stack, and some far longer.
func naps() {
	for round := 0; ; round++ {
		napMicroseconds = C.uint(1 << (round % 12))
		napLeft(900)
		napRight(900)
	}
}

func main() {
	switch os.Args[1] {
	case "nested":
		go nested()
	case "long":
		go repeat(1<<60, false)
	case "short":
		go repeat(50000, false)
	case "alternate":
		go repeat(50000, true)
	case "naps":
		go naps()
	case "handler":
		go handler()
	case "callback":
		go callback()
	}
	time.Sleep(100 * time.Millisecond)
	fmt.Println("ready", os.Getpid())
	time.Sleep(5 * time.Minute)
}
