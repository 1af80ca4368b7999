// Berth runs this program once for each request, as a CGI script.
package main

import (
	"fmt"
	"log"
	"net/http"
	"net/http/cgi"
	"os"
)

func main() {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "%s from Go!\n", os.Getenv("GREETING"))
	})
	if err := cgi.Serve(routes); err != nil {
		log.Fatal(err)
	}
}
