// usage: shop MODE. It prints "ready PID", and runs for five minutes.
//
// busy: checkout spends 70 % in priceItems and 30 % in addTax; 1,000 goroutines wait in awaitOrders.
// crowd: 100,000 goroutines wait in awaitOrders.
// deadlock: refund and restock each hold one Mutex and want the other.
// waiting: a goroutine is in each kind of wait, and behind each kind of call.
// churn: goroutines start, wake each other, grow their stacks and end. Each function whose name
// ends in Left calls only others that do, and likewise for Right.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

var (
	till, stock sync.Mutex
	ledger      sync.RWMutex
	orders      = make(chan int)
	sink        int
	garbage     []byte
)

//go:noinline
func burn(rounds int) {
	for i := 0; i < rounds; i++ {
		sink += i
	}
}

func priceItems()                 { burn(700000) }
func addTax()                     { burn(300000) }
func awaitOrders(orders chan int) { <-orders }
func refund()                     { till.Lock(); time.Sleep(time.Second / 10); stock.Lock() }
func restock()                    { stock.Lock(); time.Sleep(time.Second / 10); till.Lock() }

func checkout() {
	for {
		priceItems()
		addTax()
	}
}

type shelf[T any] struct{ items chan T }

//go:noinline
func (s shelf[T]) take() T { return <-s.items }

type clerk struct{ name, desk string }

//go:noinline
func (c clerk) serve() {
	select {
	case <-orders:
	case <-make(chan bool):
	}
}

//go:noinline
func employ(worker interface{ serve() }) { worker.serve() }

func descend(depth int) {
	var padding [200]int
	if depth == 0 {
		awaitOrders(orders)
	} else {
		descend(depth - 1)
	}
	sink += padding[sink%200]
}

func fault(pointer *int) {
	defer awaitOrders(orders)
	sink += *pointer
}

func readDirectly() {
	var ends [2]int
	syscall.Pipe(ends[:])
	syscall.Read(ends[0], make([]byte, 1))
}

func readByPoller() {
	reader, writer, _ := os.Pipe()
	reader.Read(make([]byte, 1))
	writer.Close()
}

func audit()  { ledger.Lock() }
func browse() { time.Sleep(time.Second / 10); ledger.RLock() }

func startWaiting() {
	var group sync.WaitGroup
	group.Add(1)
	till.Lock()
	ledger.RLock()
	fmt.Printf("till %p\nledger %p\n", &till, &ledger)
	go awaitOrders(orders)
	go shelf[string]{make(chan string)}.take()
	go employ(clerk{})
	go descend(30)
	go fault(nil)
	go readDirectly()
	go readByPoller()
	go till.Lock()
	go audit()
	go audit()
	go browse()
	go group.Wait()
	go func() { runtime.LockOSThread(); select {} }()
	go func() { ready := sync.NewCond(&sync.Mutex{}); ready.L.Lock(); ready.Wait() }()
}

//go:noinline
func growLeft(depth int, turn chan int) {
	if depth > 0 {
		growLeft(depth-1, turn)
		return
	}
	garbage = make([]byte, 40000)
	turn <- int(time.Now().Unix())
}

//go:noinline
func growRight(depth int, turn chan int) {
	if depth > 0 {
		growRight(depth-1, turn)
		return
	}
	garbage = make([]byte, 40000)
	turn <- int(time.Now().Unix())
}

//go:noinline
func startLeft(depth int, turn chan int) { go growLeft(depth, turn); <-turn }

//go:noinline
func startRight(depth int, turn chan int) { go growRight(depth, turn); <-turn }

func churn() {
	turn := make(chan int)
	for round := 0; ; round++ {
		startLeft(round%60, turn)
		startRight(round%60, turn)
	}
}

func startCustomers(count int) {
	for i := 0; i < count; i++ {
		go awaitOrders(orders)
	}
}

// Returns when no other goroutine can run, or is about to wake from a sleep.
func awaitRest() {
	text := make([]byte, 1<<20)
	for {
		time.Sleep(time.Second / 20)
		dump := string(text[:runtime.Stack(text, true)])
		if !strings.Contains(dump, "[runnable") && !strings.Contains(dump, "[sleep") {
			return
		}
	}
}

// That keeps checkout off the main thread, which ptrace may not stop while another is in epoll.
func init() {
	if os.Args[1] == "busy" {
		runtime.LockOSThread()
	}
}

func main() {
	switch os.Args[1] {
	case "busy":
		startCustomers(1000)
		awaitRest()
		go checkout()
	case "crowd":
		startCustomers(100000)
	case "deadlock":
		go refund()
		go restock()
		awaitRest()
	case "waiting":
		startWaiting()
		awaitRest()
	case "churn":
		for i := 0; i < 8; i++ {
			go churn()
		}
	}
	fmt.Println("ready", os.Getpid())
	time.Sleep(5 * time.Minute)
}
