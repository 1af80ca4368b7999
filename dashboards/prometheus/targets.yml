# The admin port of each server.
- targets: ["127.0.0.1:8081"]
