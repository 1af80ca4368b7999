// A CGI function that greets, counts and echoes.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
)

// Every request gets a fresh sandbox, so this never passes 1.
var requests int

func main() {
	if err := cgi.Serve(http.HandlerFunc(handle)); err != nil {
		log.Fatal(err)
	}
}

func handle(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	switch r.Method + " " + r.URL.Path {
	case "GET /":
		fmt.Fprintln(w, "Hello from Go!")
	case "GET /count":
		requests++
		fmt.Fprintln(w, requests)
	case "POST /echo":
		echo(w, r)
	default:
		http.Error(w, "Not found", http.StatusNotFound)
	}
}

func echo(w http.ResponseWriter, r *http.Request) {
	out := flushing{w}
	// An empty write sends the head before any of the body has arrived.
	out.Write(nil)
	if _, err := io.Copy(out, r.Body); err != nil {
		// A failing exit tells the client that the body was cut off.
		log.Fatal(err)
	}
}

// flushing sends each write at once.
type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(piece []byte) (int, error) {
	defer f.w.(http.Flusher).Flush()
	return f.w.Write(piece)
}
