// Package nats tests the NATS scaler on a cluster of server processes, and runs the
// scaler's own cases on the oldest server that the docs claim.
package nats
