// locks healthy|pool|senders|producers|leaked [COUNT]: prints "ready PID" and runs for a minute.
// healthy: workers wait on a channel, and others on sockets. Once the file "contend" exists,
// 200 goroutines compete for a mutex, so that each waits for a second.
// pool: of four workers, one holds a mutex while it waits for the next job.
// senders: five goroutines send on a channel that nobody reads.
// producers: of four workers, one holds a mutex while it waits to send.
// leaked: COUNT goroutines want a mutex that was never unlocked.
package main

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"time"
)

var (
	till sync.Mutex
	jobs = make(chan int)
)

func awaitJob() { <-jobs }

func awaitJobInTurn() {
	till.Lock()
	<-jobs
	till.Unlock()
}

func sendInTurn() {
	till.Lock()
	jobs <- 1
	till.Unlock()
}

func contend() {
	for {
		till.Lock()
		time.Sleep(5 * time.Millisecond)
		till.Unlock()
	}
}

func pay() { till.Lock() }

func spawn(count int, job func()) {
	var started sync.WaitGroup
	started.Add(count)
	for i := 0; i < count; i++ {
		go func() { started.Done(); job() }()
	}
	started.Wait()
}

func main() {
	time.AfterFunc(time.Minute, func() { os.Exit(0) })
	switch os.Args[1] {
	case "healthy":
		spawn(50, awaitJob)
		listener, _ := net.Listen("tcp", "127.0.0.1:0")
		client, _ := net.Dial("tcp", listener.Addr().String())
		spawn(2, func() { listener.Accept() })
		spawn(1, func() { client.Read(make([]byte, 1)) })
	case "pool":
		spawn(4, awaitJobInTurn)
	case "senders":
		spawn(5, func() { jobs <- 1 })
	case "producers":
		spawn(4, sendInTurn)
	case "leaked":
		count, _ := strconv.Atoi(os.Args[2])
		till.Lock()
		spawn(count, pay)
	}
	fmt.Println("ready", os.Getpid())
	for _, err := os.Stat("contend"); err != nil; _, err = os.Stat("contend") {
		time.Sleep(100 * time.Millisecond)
	}
	spawn(200, contend)
	fmt.Println("contending")
	select {}
}
