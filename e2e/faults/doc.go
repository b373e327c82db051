// Package faults breaks Kafka, NATS, RabbitMQ, Redis and PostgreSQL, the links to
// them, their logins and our own servers, while every answer is compared with the truth.
//
// The bar:
//
//   - An answer is the backlog at some moment of the last 5 s. So it is never zero
//     or inactive while work waits, and a deleted queue is an error.
//   - No call takes longer than 3 s.
//   - A trigger fails only during a fault of its own, and for 10 s afterwards (a
//     minute after refused logins).
//   - Once all triggers are gone, so are their goroutines, sockets and heap.
//
// Where a broker promises less, the truth allows for that case alone: e2e/README.md lists them.
//
// By default each fault happens once. With -soak, they repeat for that long. -brokers and -faults pick some.
package faults
