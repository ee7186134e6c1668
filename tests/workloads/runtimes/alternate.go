// usage: alternate calls GATE: as alternate.py.
package main

import (
	"fmt"
	"os"
	"syscall"
)

func left() {
	_ = syscall.Access("/auscult-none/left", 0)
}

func right() {
	_ = syscall.Access("/auscult-none/right", 0)
}

func calls() {
	for i := 0; i < 300; i++ {
		left()  // calls left
		right() // calls right
	}
}

func main() {
	fmt.Println("ready", os.Getpid())
	_, _ = os.ReadFile(os.Args[2])
	calls()
	fmt.Println("done")
	_, _ = os.ReadFile(os.Args[2])
}
