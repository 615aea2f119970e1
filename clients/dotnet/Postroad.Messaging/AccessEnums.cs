using System;

namespace Postroad.Messaging
{
    /// <summary>What to do with the rights of an entry.</summary>
    public enum AccessControlEntryType
    {
        Allow = 1,
        Set = 2,
        Deny = 3,
        Revoke = 4,
    }

    /// <summary>MSMQ's rights on a queue.</summary>
    [Flags]
    public enum MessageQueueAccessRights
    {
        DeleteMessage = 0x1,
        PeekMessage = 0x2,
        ReceiveMessage = 0x3,
        WriteMessage = 0x4,
        DeleteJournalMessage = 0x8,
        ReceiveJournalMessage = 0xA,
        SetQueueProperties = 0x10,
        GetQueueProperties = 0x20,
        DeleteQueue = 0x10000,
        GetQueuePermissions = 0x20000,
        GenericWrite = 0x20024,
        GenericRead = 0x2002B,
        ChangeQueuePermissions = 0x40000,
        TakeQueueOwnership = 0x80000,
        FullControl = 0xF003F,
    }

    /// <summary>Has no effect: a name is a user, or a pattern of users.</summary>
    public enum TrusteeType
    {
        Unknown = 0,
        User = 1,
        Group = 2,
        Domain = 3,
        Alias = 4,
        Computer = 5,
    }
}
