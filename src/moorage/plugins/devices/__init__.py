"""Dynamic resource allocation: the DynamicResources plugin, and the indexes that it reads.

`Inventory` knows which devices there are, `Allocator` which nodes can serve a pod's claims, and
`Ledger` which devices are taken. Devices are chosen when a node is reserved, but the claims are
written later, before binding. Until the watch shows that write, the ledger keeps the choice as a
`Booking`. No device may go to two claims, so a booking lasts for as long as its write could land.
"""
