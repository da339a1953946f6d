// Package offload hands communication to a network adapter as lists of tasks, in the manner of
// CORE-Direct (Kandalla et al., 2011), so that it proceeds with no help from the processor.
//
// Most programs need only set WEFT_OFFLOAD, and nbc.Bcast, nbc.Barrier and nbc.Allgather use this
// package. It is usable alone too, at two levels: a [Group] runs those collectives, and
// [Device.Post] runs any list.
//
// # Task lists
//
// A [Queue] is one end of a reliable connection, with a send side and a receive side. There are four
// kinds of [Task]: [Send], [Receive], [Wait] for a number of completions, and [Enable] work that a
// managed side is holding back. To forward a message with no processor, post its Send to a managed
// queue, and to a master queue a Wait for its Receive and then an Enable.
//
// Both executors keep these rules.
//
//  1. Tasks on a managed side are inert until enabled. An Enable that is itself held back on the
//     side it names releases nothing.
//  2. The count of a Wait or Enable is relative to a base, which starts at zero. See [Task.Last].
//  3. A Wait passes once the total of completions reaches its count.
//  4. A Wait consumes nothing, and polling makes no difference to it.
//  5. A Wait or Enable gives a completion only if it is signalled.
//  6. Each side runs in order. A Wait blocks only its own queue, and an Enable does not wait for
//     what it releases.
//  7. A Send gives a completion only if it is signalled. Every side counts its own completions.
//  8. A message that finds no enabled Receive is not buffered: its sender tries again, for ever.
//  9. A Send reads its data after it is enabled. [SendInline] captures it at posting.
//  10. Progress needs no call. A side holds Depth tasks, and room comes back with completions.
//  11. A failed task gives a completion, which counts towards a Wait, so stale data may be
//     forwarded. Check every side's error before trusting a result. Close a queue to cancel.
//  12. There is no other step: nothing is copied or computed in the middle of a list.
//
// # Executors
//
// [OpenSoftware] runs lists on any verbs device, with a goroutine in the card's role. [OpenMLX5]
// runs them in a ConnectX card. It has never run on hardware, only against package cardmodel.
package offload
