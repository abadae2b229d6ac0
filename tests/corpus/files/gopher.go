package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"time"
)

func main() {
	if len(os.Args) > 1 {
		for fruit := range map[string]bool{"apple": true, "pear": true, "plum": true, "fig": true} {
			fmt.Println(fruit)
		}
	}
	tokens := make(chan []byte)
	go func() {
		token := make([]byte, 8)
		rand.Read(token)
		tokens <- token
	}()
	fmt.Printf("%x %s\n", <-tokens, time.Now().Format(time.RFC3339))
}
