// Package kit holds what most plugins need beyond the contract in package scalers:
// [First] to ask several servers, [Backoff] to leave one alone after it has refused,
// [Shared] to let overlapping reads use one request, and a few small helpers.
//
// Its subpackages oauth, awsauth, azureauth and gcpauth are logins, with keys to embed in
// a Connection. They are apart so that a plugin links only the SDKs that it uses.
package kit
