using System;

namespace Postroad.Messaging
{
    /// <summary>Which acknowledgments a sender asks for.</summary>
    [Flags]
    public enum AcknowledgeTypes
    {
        None = 0,
        PositiveArrival = 1,
        PositiveReceive = 2,
        NotAcknowledgeReachQueue = 4,
        FullReachQueue = 5,
        NegativeReceive = 8,
        NotAcknowledgeReceive = 12,
        FullReceive = 14,
    }

    /// <summary>What an acknowledgment tells, or why a dead letter failed.</summary>
    public enum Acknowledgment
    {
        None = 0x0,
        ReachQueue = 0x2,
        Receive = 0x4000,
        BadDestinationQueue = 0x8000,
        Purged = 0x8001,
        ReachQueueTimeout = 0x8002,
        QueueExceedMaximumSize = 0x8003,
        AccessDenied = 0x8004,
        HopCountExceeded = 0x8005,
        BadSignature = 0x8006,
        BadEncryption = 0x8007,
        CouldNotEncrypt = 0x8008,
        NotTransactionalQueue = 0x8009,
        NotTransactionalMessage = 0x800A,
        PluginRefused = 0x8100,
        Unsupported = 0x8101,
        QueueDeleted = 0xC000,
        QueuePurged = 0xC001,
        ReceiveTimeout = 0xC002,
        ReceiveTimeoutAtSender = 0xC003,
        ReceiveRejected = 0xC004,
    }

    /// <summary>The highest goes first. Transactional messages all have the lowest.</summary>
    public enum MessagePriority
    {
        Lowest = 0,
        VeryLow = 1,
        Low = 2,
        Normal = 3,
        AboveNormal = 4,
        High = 5,
        VeryHigh = 6,
        Highest = 7,
    }

    /// <summary>Who wrote a message, and why.</summary>
    public enum MessageType
    {
        Acknowledgment = 1,
        Normal = 2,
        Report = 3,
    }

    /// <summary>Has no effect: Postroad chooses its own cryptography.</summary>
    public enum CryptographicProviderType
    {
        None = 0,
        RsaFull = 1,
        RsqSig = 2,
        Dss = 3,
        Fortezza = 4,
        MicrosoftExchange = 5,
        Ssl = 6,
        SttMer = 7,
        SttAcq = 8,
        SttBrnd = 9,
        SttRoot = 10,
        SttIss = 11,
    }

    /// <summary>Has no effect: Postroad chooses its own cryptography.</summary>
    public enum EncryptionAlgorithm
    {
        None = 0x0,
        Rc2 = 0x6602,
        Rc4 = 0x6801,
    }

    /// <summary>Has no effect: Postroad chooses its own cryptography.</summary>
    public enum HashAlgorithm
    {
        None = 0x0,
        Md2 = 0x8001,
        Md4 = 0x8002,
        Md5 = 0x8003,
        Sha = 0x8004,
        Mac = 0x8005,
        Sha256 = 0x800C,
        Sha384 = 0x800D,
        Sha512 = 0x800E,
    }
}
