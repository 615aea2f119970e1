namespace Postroad.Messaging
{
    /// <summary>Which bodies a queue takes: clear ones, any, or encrypted ones.</summary>
    public enum EncryptionRequired
    {
        None = 0,
        Optional = 1,
        Body = 2,
    }

    /// <summary>Which message a lookup id stands for.</summary>
    public enum MessageLookupAction
    {
        Current = 0,
        Next = 1,
        Previous = 2,
        First = 4,
        Last = 8,
    }

    /// <summary>How far a transaction has come.</summary>
    public enum MessageQueueTransactionStatus
    {
        Aborted = 0,
        Committed = 1,
        Initialized = 2,
        Pending = 3,
    }

    /// <summary><c>Single</c> gives an operation a transaction of its own. <c>Automatic</c> is <c>None</c>, since an ambient transaction is refused.</summary>
    public enum MessageQueueTransactionType
    {
        None = 0,
        Automatic = 1,
        Single = 3,
    }

    /// <summary>What the messages have in common that a queue hands out one at a time, in order.</summary>
    public enum OrderedBy
    {
        None = 0,
        /// <summary>Their <see cref="MessageProperties.Group"/>. A message without one waits for no other.</summary>
        Group = 1,
        /// <summary>The computer that they were sent on.</summary>
        Source = 2,
    }

    /// <summary>Whether a cursor steps before it peeks.</summary>
    public enum PeekAction
    {
        Current = unchecked((int)0x80000000),
        Next = Current + 1,
    }

    /// <summary>What a <see cref="MessageQueue"/> may do. The modes that read outgoing queues are refused.</summary>
    public enum QueueAccessMode
    {
        Receive = 1,
        Send = 2,
        SendAndReceive = 3,
        Peek = 32,
        ReceiveAndAdmin = 129,
        PeekAndAdmin = 160,
    }
}
