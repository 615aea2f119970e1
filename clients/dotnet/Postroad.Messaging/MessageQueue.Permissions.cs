using System;
using System.Collections.Generic;
using System.Collections.ObjectModel;
using System.ComponentModel;
using System.Diagnostics.CodeAnalysis;
using System.Linq;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    // MSMQ's rights and Windows' names, as Postroad's rights and users.
    public partial class MessageQueue
    {
        private const MessageQueueAccessRights Managing = MessageQueueAccessRights.SetQueueProperties | MessageQueueAccessRights.DeleteQueue
            | MessageQueueAccessRights.ChangeQueuePermissions | MessageQueueAccessRights.TakeQueueOwnership;

        /// <summary>Each right, and the bits that stand for it.</summary>
        private static readonly Dictionary<string, MessageQueueAccessRights> Rights = new Dictionary<string, MessageQueueAccessRights>
        {
            ["read"] = MessageQueueAccessRights.GetQueueProperties | MessageQueueAccessRights.GetQueuePermissions,
            ["peek"] = MessageQueueAccessRights.PeekMessage,
            ["receive"] = MessageQueueAccessRights.DeleteMessage,
            ["send"] = MessageQueueAccessRights.WriteMessage,
            ["receive-journal"] = MessageQueueAccessRights.DeleteJournalMessage,
            ["manage"] = Managing,
        };

        public void SetPermissions(string user, MessageQueueAccessRights rights) => SetPermissions(user, rights, AccessControlEntryType.Allow);

        /// <param name="user">
        /// <c>name</c>, <c>name@computer</c>, <c>*@computer</c> or <c>Everyone</c>. Of a Windows name
        /// the domain is dropped, and spaces become hyphens.
        /// </param>
        /// <param name="rights">Ignored by <c>Revoke</c>, which takes back all that the user was allowed or denied.</param>
        /// <param name="entryType">What to do with them.</param>
        public void SetPermissions(string user, MessageQueueAccessRights rights, AccessControlEntryType entryType)
        {
            var name = (user ?? throw new ArgumentNullException(nameof(user))).Split('\\').Last().Trim().Replace(' ', '-');
            var principal = IsSame(name, "Everyone") ? "*" : name;
            var named = Rights.Where(right => (rights & right.Value) != 0).Select(right => right.Key).ToList();
            var isGrant = entryType == AccessControlEntryType.Allow || entryType == AccessControlEntryType.Set;
            if (isGrant && (rights & Managing) != 0 && (rights & MessageQueueAccessRights.ChangeQueuePermissions) == 0)
            {
                throw new ArgumentException(
                    "Postroad has one right for changing a queue, deleting it and changing its permissions; add ChangeQueuePermissions to grant all three.",
                    nameof(rights));
            }
            switch (entryType)
            {
                case AccessControlEntryType.Allow:
                    ChangeRights("grant", principal, named);
                    break;
                case AccessControlEntryType.Set:
                    ChangeRights("grant", principal, named);
                    ChangeRights("revoke", principal, Rights.Keys.Except(named));
                    break;
                case AccessControlEntryType.Deny:
                    ChangeRights("deny", principal, named);
                    break;
                case AccessControlEntryType.Revoke:
                    ChangeRights("revoke", principal, Rights.Keys);
                    break;
                default:
                    throw new InvalidEnumArgumentException(nameof(entryType), (int)entryType, typeof(AccessControlEntryType));
            }
        }

        public void SetPermissions(MessageQueueAccessControlEntry ace) =>
            SetPermissions(ace.Trustee.Name, ace.MessageQueueAccessRights, ace.EntryType);

        public void SetPermissions(AccessControlList dacl) => dacl.ToList().ForEach(SetPermissions);

        /// <summary>Leaves the list that the queue would have if this user had just created it.</summary>
        public void ResetPermissions()
        {
            var user = Connection.CallAsync(new Request("GET", "identity")).Block()["user"].Text;
            SetPermissions(user, MessageQueueAccessRights.FullControl, AccessControlEntryType.Set);
            SetPermissions("*", MessageQueueAccessRights.GenericWrite, AccessControlEntryType.Set);
            var entries = Connection.CallAsync(new Request("GET", Route + "/permissions")).Block()["permissions"].Items;
            foreach (var other in entries.Select(entry => entry["principal"].Text).Except(new[] { user, "*" }))
            {
                ChangeRights("revoke", other, Rights.Keys);
            }
        }

        private void ChangeRights(string change, string principal, IEnumerable<string> rights)
        {
            if (rights.Any())
            {
                var body = new Fields().With("change", change).With("principal", principal).With("rights", rights).ToString();
                Connection.Warn(Connection.CallAsync(new Request("POST", Route + "/permissions") { Body = body, IsRepeatable = true }).Block());
            }
        }
    }

    /// <summary>A user, or a pattern of users.</summary>
    public class Trustee
    {
        public Trustee(string name = "", [AllowNull] string systemName = null, TrusteeType trusteeType = TrusteeType.Unknown)
        {
            Name = name;
            SystemName = systemName;
            TrusteeType = trusteeType;
        }

        public string Name { get; set; }
        /// <summary>Has no effect.</summary>
        [AllowNull, MaybeNull]
        public string SystemName { get; set; }
        public TrusteeType TrusteeType { get; set; }
    }

    /// <summary>A change to the rights of one trustee.</summary>
    public class MessageQueueAccessControlEntry
    {
        public MessageQueueAccessControlEntry(Trustee trustee, MessageQueueAccessRights rights, AccessControlEntryType entryType = AccessControlEntryType.Allow)
        {
            Trustee = trustee;
            MessageQueueAccessRights = rights;
            EntryType = entryType;
        }

        public Trustee Trustee { get; set; }
        public MessageQueueAccessRights MessageQueueAccessRights { get; set; }
        public AccessControlEntryType EntryType { get; set; }
    }

    /// <summary>Changes to rights, which are made one after another.</summary>
    public class AccessControlList : Collection<MessageQueueAccessControlEntry>
    {
    }
}
